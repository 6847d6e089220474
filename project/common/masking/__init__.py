"""Telling secrets from other text, and hiding them.

`names`, `shapes` and `spotting` judge one value or text. `knowledge` keeps what was found, `masker` hides it in a way
that can be undone, and `boundary` hides what is left in whatever leaves the product. Time grows in step with the input.
"""

from project.common.masking.masker import Masker as Masker
from project.common.masking.names import names_a_secret as names_a_secret
