"""Batches of token sequences in which a shared prefix is kept once, and nothing is padded."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

# A matrix product is near its full rate from the least size on, and beyond the most, the
# activations fall out of a CPU's caches.
_LEAST_NODES = 128
_MOST_NODES = 768


@dataclass
class PrefixTree:
    """The trie of some texts' tokens. A causal model gives a node the same state in all its texts.

    Attributes:
        texts: The texts, in the order in which they were added.
        tokens: The token of each node.
        positions: The depth of each node, which is its position in its texts.
        paths: For each text, its nodes from first to last.
        branches: For each text, the nodes that it added. They end its path, and are at least one.
    """

    texts: list[str] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    branches: list[range] = field(default_factory=list)

    def add(self, text: str, tokens: list[int]) -> None:
        """Add a text, which shares what it can with the one before. So add them in sorted order."""
        before = self.paths[-1] if self.paths else []
        shared, most = 0, min(len(before), len(tokens) - 1)
        while shared < most and self.tokens[before[shared]] == tokens[shared]:
            shared += 1
        branch = range(len(self.tokens), len(self.tokens) + len(tokens) - shared)
        self.texts.append(text)
        self.tokens += tokens[shared:]
        self.positions += range(shared, len(tokens))
        self.paths.append([*before[:shared], *branch])
        self.branches.append(branch)


def prefix_trees(tokens: Mapping[str, list[int]], threads: int) -> list[PrefixTree]:
    """Return the texts in trees of about equal size, and so many that the threads finish together."""
    whole = PrefixTree()
    for text in sorted(tokens, key=tokens.__getitem__):
        whole.add(text, tokens[text])
    nodes = len(whole.tokens)
    rounds = math.ceil(nodes / (_MOST_NODES * threads))
    count = max(1, min(rounds * threads, nodes // _LEAST_NODES))
    trees = [PrefixTree() for _ in range(count)]
    for text, branch in zip(whole.texts, whole.branches, strict=True):
        trees[branch.start * count // nodes].add(text, tokens[text])
    return [tree for tree in trees if tree.texts]
