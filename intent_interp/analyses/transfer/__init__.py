"""Does what was fitted on one set of stimuli, or on one model, carry over to another?"""
