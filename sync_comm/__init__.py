"""SYNC: one model sends word indices, and another writes them into its own hidden states."""
