"""The networks that decide, and how each is taught."""
