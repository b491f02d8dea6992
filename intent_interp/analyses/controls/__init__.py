"""Each module puts one sceptic's objection to a steering result to the test."""
