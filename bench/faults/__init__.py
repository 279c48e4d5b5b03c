"""The fault campaign: real servers and workers do paid work while things are broken around them."""
