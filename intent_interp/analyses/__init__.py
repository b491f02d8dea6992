"""One module per question. Each turns stimuli into conditions, and the answers into a result."""
