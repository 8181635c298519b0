"""Every method on the same held-out people."""
