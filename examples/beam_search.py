"""Beam search over a small recurrent model. The beam widens, and the sequences grow, inside one compiled loop."""

import itertools

import numpy as np

import mlc

TOKENS, HIDDEN = 5, 16
rng = np.random.default_rng(1)
embedding, recurrence, readout = (
    rng.normal(0, 0.5, (n, m)) for n, m in [(TOKENS, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, TOKENS)]
)


def model(hidden, token):
    """The next state, and the log-probability of each next token."""
    hidden = np.tanh(hidden @ recurrence + embedding[token])
    logits = hidden @ readout
    return hidden, logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


@mlc.jit
def beam_search(first, length, width):
    sequences, scores, hidden = np.full((1, 1), first), np.zeros(1), np.zeros((1, HIDDEN))
    for _ in range(length):
        hidden, log_probabilities = model(hidden, sequences[:, -1])
        candidates = (scores[:, None] + log_probabilities).ravel()
        scores, best = mlc.top_k(candidates, min(width, candidates.size))
        parents, tokens = divmod(best, TOKENS)
        sequences = np.column_stack([sequences[parents], tokens])
        hidden = hidden[parents]
    return sequences, scores


def score(sequence):
    hidden, total = np.zeros(HIDDEN), 0.0
    for token, following in itertools.pairwise(sequence):
        hidden, log_probabilities = model(hidden, token)
        total += log_probabilities[following]
    return total


for width in (1, 4, TOKENS**3):
    sequences, scores = beam_search(0, 4, width)
    print(f"width {width}: {sequences[0]}, log-probability {scores[0]:.3f}")
    assert len(sequences) == width and np.allclose(scores, [score(sequence) for sequence in sequences])

# The widest of those beams drops nothing before the last step, so it finds the best sequence of all.
assert tuple(sequences[0]) == max(itertools.product([0], *[range(TOKENS)] * 4), key=score)
