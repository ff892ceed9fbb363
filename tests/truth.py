"""Compares estimates with the truth of a sampled graph."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import chi2

import grdpg_gpu as gg
from grdpg_gpu.geometry.simplex import onto_simplex

B2 = np.array([[0.2, 0.6], [0.6, 0.3]])
B3 = np.array([[0.6, 0.9, 0.9], [0.9, 0.6, 0.9], [0.9, 0.9, 0.3]])


def indefinite_blocks(k):
    """Two blocks that join each other, and k − 2 that keep to themselves."""
    blocks = 0.1 + 0.8 * np.eye(k)
    blocks[:2, :2] = [[0.1, 0.9], [0.9, 0.1]]
    return blocks


def in_frame(embedding, sample):
    """What the embedding estimates, in its own frame."""
    x = sample.positions
    if embedding.matrix == "normalized":
        x = x / np.sqrt(x @ (sample.signs * x.sum(axis=0)))[:, None]
    return x @ np.linalg.inv(gg.align(embedding, x, sample.signs))


def coverage(errors, covariances):
    """The share of errors inside their 95% ellipsoids."""
    distances = (errors * np.linalg.solve(covariances, errors[..., None])[..., 0]).sum(axis=1)
    return np.mean(distances <= chi2.ppf(0.95, errors.shape[1]))


def matched(weights, truth):
    """The order of columns that fits the truth best, and the mean absolute error then."""
    costs = np.array([abs(weights - column[:, None]).mean(axis=0) for column in truth.T])
    rows, order = linear_sum_assignment(costs)
    return order, costs[rows, order].mean()


def error_with_true_vertices(embedding, sample, blocks):
    aligned = embedding.positions @ gg.align(embedding, sample.positions, sample.signs)
    coordinates = aligned @ np.linalg.inv(gg.block_vertices(blocks).positions)
    coordinates /= coordinates.sum(axis=1, keepdims=True)
    return abs(onto_simplex(np, coordinates) - sample.weights).mean()


def transformed(embedding, seed):
    """The embedding under a random element of O(p,q), and that element."""
    element = gg.random_transformation(np.sign(embedding.eigenvalues), stretch=2, random_state=seed)
    return replace(embedding, positions=embedding.positions @ element), element


def moved_to(backend, embedding):
    """The same embedding with its graph on a backend, which saves solving there."""
    return replace(embedding, graph=embedding.graph.on(backend))
