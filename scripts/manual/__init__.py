"""The manual's examples: reading, running and comparing them, and the pages made from them."""
