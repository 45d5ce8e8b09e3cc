"""Shows things in a notebook."""
