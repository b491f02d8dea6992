"""Sixteen model-written pairs for the indirect-object task of Wang et al. (arXiv:2211.00593)."""

_SCENES = [
    ("Anna", "Tom", "harbor", "ticket"),
    ("Paul", "Kate", "garden", "basket"),
    ("Lucy", "Mark", "station", "map"),
    ("Sam", "Emma", "kitchen", "spoon"),
    ("Alice", "Ben", "library", "pencil"),
    ("Jack", "Laura", "beach", "towel"),
    ("Sarah", "Dan", "market", "coin"),
    ("Peter", "Amy", "theater", "scarf"),
    ("Rachel", "Adam", "bridge", "camera"),
    ("George", "Helen", "farm", "bucket"),
    ("Julia", "Eric", "museum", "brush"),
    ("Frank", "Susan", "airport", "bag"),
    ("Claire", "Simon", "lake", "rope"),
    ("Henry", "Jane", "hotel", "key"),
    ("Linda", "Martin", "bakery", "plate"),
    ("Oliver", "Grace", "stadium", "flag"),
]
_TEXT = "Once {} and {} had reached the {}, {} handed a {} to"

# In half of them, the name that is repeated comes first. A corrupt prompt repeats the other name.
CLEAN, CORRUPT, ANSWERS = zip(
    *(
        (
            _TEXT.format(first, second, place, giver, thing),
            _TEXT.format(first, second, place, taker, thing),
            (f" {taker}", f" {giver}"),
        )
        for number, (first, second, place, thing) in enumerate(_SCENES)
        for giver, taker in [(second, first) if number // 2 % 2 else (first, second)]
    ),
    strict=True,
)
