"""The standard run, written once for each system. Peers import nothing from Headwaiter."""
