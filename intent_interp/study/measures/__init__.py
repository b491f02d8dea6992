"""The ways to score prompts under conditions. An analysis takes any that makes sense for it."""
