"""The SYNC paper's thresholds, which verdicts and figures share."""

# A route recovers the facts from this success, if this share of its answers name an object.
MIN_SUCCESS = 0.5
LEAST_VALIDITY = 0.9
# The margin of non-inferiority.
MARGIN = 0.05
# The binding probe's threshold, which the paper fitted on 9 to 32 billion parameters in its layout.
USABLE = 0.786
# The depths of the write that an early one is set against.
MIDDLE_BAND = (0.4, 0.5, 0.6)
