"""Our method: an overview, a learned choice of glimpses, and a learned stop."""
