"""Datasets from Python objects."""

import random

import numpy as np
import pytest
import torch
from layouts import NAMED, NAMES, X, Y
from torch.utils.data import DataLoader, Subset, TensorDataset

from cvaudit.data.discovery import dataset_from
from cvaudit.errors import InputError

TENSORS = torch.from_numpy(X), torch.from_numpy(Y)
PLAIN = TensorDataset(*TENSORS)


def samples_of(dataset):
    return dataset.read(slice(None), np.complex64).reshape(-1, *dataset.sample_shape)


@pytest.mark.parametrize(
    "arguments",
    [
        (X, Y),
        (TENSORS[0].clone().requires_grad_(), Y.tolist()),
        (torch.from_numpy(X.conj()).conj(), NAMED, None, NAMES),
        (torch.view_as_real(TENSORS[0]), torch.eye(3)[Y]),
        (TENSORS,),
        ([X, Y],),
        ((X, NAMED),),
        (PLAIN,),
        (Subset(PLAIN, range(30)),),
        (list(zip(X, NAMED, strict=True)),),
        (list(X), Y),
        (DataLoader(PLAIN, batch_size=4),),
        (DataLoader(PLAIN, batch_size=None),),
        (DataLoader(TENSORS[0], batch_size=4), Y),
    ],
)
def test_every_source_gives_the_same(arguments):
    dataset = dataset_from(*arguments)
    np.testing.assert_array_equal(samples_of(dataset), X)
    assert dataset.labels.tolist() == Y.tolist()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_arrays_are_shared_but_never_changed(wrap):
    values = X.copy()
    dataset = dataset_from(wrap(values), Y, groups=["b", "a"] * 15)
    values[0] = 7
    samples_of(dataset)[:] = 0
    assert (samples_of(dataset)[0] == 7).all()
    assert dataset.groups.tolist() == [0, 1] * 15


class Noisy(TensorDataset):
    def __getitem__(self, row):
        sample, label = super().__getitem__(row)
        return sample + random.random() + np.random.rand() + torch.rand(()), label


@pytest.mark.parametrize("generator", [None, torch.Generator()])
def test_a_random_source_is_settled_and_the_callers_generators_left_alone(generator):
    def states():
        own = generator and generator.get_state().tolist()
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), own

    loader = DataLoader(Noisy(*TENSORS), batch_size=4, shuffle=True, generator=generator)
    first = dataset_from(loader)
    next(iter(loader))
    before, second = states(), dataset_from(loader)
    assert states() == before
    np.testing.assert_array_equal(samples_of(first), samples_of(second))
    assert first.labels.tolist() == second.labels.tolist() != Y.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "labels"),
        ((X, Y[:5]), "30 samples"),
        ((abs(X[:, 0]), Y), "no complex array"),
        ((5,), "int"),
        (([],), "no samples"),
        (([(X[0], 0), (X[1, :1], 1), (X[2], 1)],), "sample 1"),
        ((DataLoader(TENSORS[0], shuffle=True), Y), "shuffles"),
        ((map(lambda n: 1 / n, [0]),), "ZeroDivisionError"),  # noqa: C417
    ],
)
def test_a_bad_source_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        dataset_from(*arguments)
