"""Questions about the IR that several passes ask."""
