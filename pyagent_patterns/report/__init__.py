"""Views of results, for the terminal and in HTML."""
