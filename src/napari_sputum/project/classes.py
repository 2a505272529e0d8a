"""The user's own classes. Verdicts store a class's key, so that renaming it rewrites none.

That way a verdict follows its class even if it arrives later, from a reader who was offline.
"""

import itertools
from typing import NamedTuple

from napari_sputum.core.errors import InputError, check_known
from napari_sputum.core.vocabulary import CALLS, OWN_COLOURS, UNSURE, CountsAs
from napari_sputum.project import kinds
from napari_sputum.project.journal import Journal

RESERVED = (*CALLS, UNSURE, "nucleus")


class Classes(NamedTuple):
    calls: dict[str, CountsAs]
    """What each counts as, by name, the oldest first."""
    colours: tuple[tuple[str, str], ...]
    keys: dict[str, list[str]]
    """By name. There are several if two readers chose one name at once."""
    names: dict[str, str]
    """For every key that there has been, the class or call that it stands for now."""

    def keys_of(self, name: str) -> list[str]:
        check_known([name], self.keys, "class of your own named")
        return self.keys[name]

    def stored(self, label: str) -> str:
        return self.keys.get(label, [label])[0]

    def shown(self, stored: str) -> str:
        return self.names.get(stored, stored)

    def free_name(self, wanted: str) -> str:
        if not (name := " ".join(wanted.lower().split())):
            raise InputError("A class needs a name.")
        if name in (*RESERVED, *self.calls):
            raise InputError(f"There is already a class named {name}.")
        return name

    def free_key(self, name: str) -> str:
        keys = (f"{name}#{number}" if number else name for number in itertools.count())
        return next(key for key in keys if key not in self.names)


def read_classes(journal: Journal) -> Classes:
    slots, counts_as = journal.slots(kinds.CLASS), journal.values(kinds.CLASS)
    renamed, merged = journal.values(kinds.CLASS_NAME), journal.values(kinds.MERGED_INTO)
    chosen, colours = journal.values(kinds.CLASS_COLOUR), dict[str, str]()
    calls, keys, names = dict[str, CountsAs](), dict[str, list[str]](), dict[str, str]()
    # By age, so that each keeps its colour and its key on the keyboard when another is added.
    by_age = sorted(counts_as, key=lambda key: slots[key].heads[0].rank)
    heirs = {key: _heir(key, merged) for key in by_age}
    for key, colour in zip(by_age, itertools.cycle(OWN_COLOURS)):
        if heirs[key] == key:
            name = renamed.get(key, key)
            while calls.setdefault(name, counts_as[key]) != counts_as[key]:
                name += " (2)"
            names[key] = name
            keys.setdefault(name, []).append(key)
            colours.setdefault(name, chosen.get(key, colour))
    names |= {key: names.get(heir, heir) for key, heir in heirs.items()}
    return Classes(calls, tuple(colours.items()), keys, names)


def _heir(key: str, merged: dict[str, str]) -> str:
    """If two readers merged two classes into each other at once, one of them stays."""
    chain = [key]
    while (following := merged.get(chain[-1])) and following not in chain:
        chain.append(following)
    return min(chain[chain.index(following) :]) if following else chain[-1]
