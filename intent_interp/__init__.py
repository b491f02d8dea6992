"""Find where a model represents a concept, and where that concept drives its behaviour."""
