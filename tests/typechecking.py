"""The checker that holds the source to its annotations and tensor shapes during the tests."""

from beartype import BeartypeConf, beartype

# As in mypy, an int may stand for a float.
checked = beartype(conf=BeartypeConf(is_pep484_tower=True))
