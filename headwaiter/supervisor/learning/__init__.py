"""What a tenant's runs teach: how far to trust each specialist, and who owns which goals."""
