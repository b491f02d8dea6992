"""The receiving side: the prompt, the word directions, and the writes into its slots."""
