"""Collections of tissue images: reading, checking and splitting them."""
