"""What the program needs of its process and host: signals, addresses and users' code."""
