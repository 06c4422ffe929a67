"""Does a network trained with the Parzen loss resist wrong labels better than with other losses?

A fraction of the training and validation labels is redrawn uniformly; the test labels stay clean.
Every loss chooses its learning rate, and its stopping step, by its value on the validation rows.

A data set is `iris`, `wine`, `breast_cancer` or `digits`, as scikit-learn ships them, or the path
of a numeric CSV file with a header and the label last.
"""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from common import Setting, parse_options, plot_error_bars, save_results, tabulate_seeds
from sklearn import datasets

from parzax import risk

SHIPPED_DATA = ["digits", "breast_cancer", "wine", "iris"]
CHECKPOINT_STEPS = 20
LABEL_SMOOTHING = 0.1  # Szegedy et al., 2016
GENERALIZED_EXPONENT = 0.7  # Zhang and Sabuncu, 2018


def compute_cross_entropy(logits, labels, smoothing=0.0):
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), smoothing)
    return optax.softmax_cross_entropy(logits, targets).mean()


def compute_generalized_cross_entropy(logits, labels):
    log_likelihoods = -optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return (1 - jnp.exp(GENERALIZED_EXPONENT * log_likelihoods)).mean() / GENERALIZED_EXPONENT


LOSSES = {
    "cross-entropy": compute_cross_entropy,
    "label smoothing": partial(compute_cross_entropy, smoothing=LABEL_SMOOTHING),
    "generalized cross-entropy": compute_generalized_cross_entropy,
    "Parzen": risk.compute_loss_from_logits,
}


def load_data(name):
    if name in SHIPPED_DATA:
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    cells = np.loadtxt(name, str, delimiter=",", skiprows=1)
    return cells[:, :-1].astype(float), np.unique(cells[:, -1], return_inverse=True)[1]


def make_splits(x, labels, noise_rate, seed):
    """Return training, validation and test rows, in the ratio 60 : 15 : 25."""
    rng = np.random.default_rng(seed)
    size = len(labels)
    train, validation, test = np.split(rng.permutation(size), [size * 60 // 100, size * 75 // 100])
    random_labels = rng.integers(labels.max() + 1, size=size)
    noisy_labels = np.where(rng.random(size) < noise_rate, random_labels, labels)
    std = x[train].std(0)
    x = (x - x[train].mean(0)) / np.where(std > 0, std, 1)
    return [
        (x[train], noisy_labels[train]),
        (x[validation], noisy_labels[validation]),
        (x[test], labels[test]),
    ]


def init_network(key, sizes):
    keys = jax.random.split(key, len(sizes) - 1)
    return [
        (jax.nn.initializers.lecun_normal()(layer_key, shape), jnp.zeros(shape[1]))
        for layer_key, *shape in zip(keys, sizes[:-1], sizes[1:], strict=True)
    ]


def apply_network(layers, x):
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def train_network(options, loss, class_count, splits, seed, learning_rate):
    """Return the validation loss and the test accuracy at each checkpoint."""
    (x, labels), (validation_x, validation_labels), (test_x, test_labels) = splits
    init_key, batch_key = jax.random.split(jax.random.key(seed))
    layers = init_network(init_key, [x.shape[1], options.width, options.width, class_count])
    optimizer = optax.adam(learning_rate)

    def compute_batch_loss(layers, rows):
        return loss(apply_network(layers, x[rows]), labels[rows])

    def take_step(state, rows):
        layers, optimizer_state = state
        gradient = jax.grad(compute_batch_loss)(layers, rows)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(layers, updates), optimizer_state), None

    def train_to_checkpoint(state, batches):
        state, _ = jax.lax.scan(take_step, state, batches)
        validation_loss = loss(apply_network(state[0], validation_x), validation_labels)
        accuracy = (apply_network(state[0], test_x).argmax(1) == test_labels).mean()
        return state, (validation_loss, accuracy)

    shape = (options.steps // CHECKPOINT_STEPS, CHECKPOINT_STEPS, options.batch_size)
    batches = jax.random.randint(batch_key, shape, 0, len(x))
    return jax.lax.scan(train_to_checkpoint, (layers, optimizer.init(layers)), batches)[1]


def select_accuracy(validation_losses, accuracies):
    """Return each run's test accuracy at its least validation loss."""
    run_count = len(accuracies)
    best = np.nanargmin(validation_losses.reshape(run_count, -1), 1)
    return accuracies.reshape(run_count, -1)[np.arange(run_count), best]


def compare_losses(x, labels, options):
    """Return test accuracies `(seeds, noise rates, 2, losses)`: at the last step, and stopped."""
    seeds, noise_rates = np.meshgrid(range(options.seeds), options.noise_rates, indexing="ij")
    splits = map(partial(make_splits, x, labels), noise_rates.ravel(), seeds.ravel())
    splits = jax.tree.map(lambda *arrays: np.stack(arrays), *splits)
    results = []
    for loss in LOSSES.values():
        train = partial(train_network, options, loss, int(labels.max()) + 1)
        train_all = jax.jit(jax.vmap(jax.vmap(train, (None, None, 0)), (0, 0, None)))
        curves = np.array(train_all(splits, seeds.ravel(), np.array(options.learning_rates)))
        results.append([select_accuracy(*curves[..., -1]), select_accuracy(*curves)])
    return 100 * np.transpose(results).reshape(*seeds.shape, 2, len(LOSSES))


def main():
    options = parse_options(
        data=Setting(SHIPPED_DATA, ["iris"], "names or paths"),
        noise_rates=Setting([0.0, 0.2, 0.4], [0.2], "fractions of the labels redrawn"),
        learning_rates=Setting([5e-3], [5e-3], "Adam's, to choose from"),
        seeds=Setting(3, 1, "each draws a split, the noise and the initial weights"),
        steps=Setting(400, CHECKPOINT_STEPS, "of training"),
        batch_size=Setting(128, 16, "rows in a step"),
        width=Setting(64, 4, "of the two hidden layers"),
    )
    figure, axes = plt.subplots(
        2,
        len(options.data),
        figsize=(max(6, 2.6 * len(options.data)), 6),
        layout="constrained",
        sharey="col",
        squeeze=False,
    )
    table = []
    for column_axes, source in zip(axes.T, options.data, strict=True):
        name = Path(source).name.split(".")[0]
        accuracies = compare_losses(*load_data(source), options)
        for index, stopping in enumerate(["last step", "early stopping"]):
            ax = column_axes[index]
            plot_error_bars(ax, options.noise_rates, accuracies[:, :, index], LOSSES)
            ax.set(title=f"{name}, {stopping}", xlabel="share of labels redrawn")
            rows = tabulate_seeds(options.noise_rates, accuracies[:, :, index])
            table += [[name, stopping, *row] for row in rows]
        for ax in axes[:, 0]:
            ax.set(ylabel="test accuracy, %")
        if not figure.legends:
            figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        # A run is long, so the results so far are saved after each data set.
        save_results(options, figure, ["data", "stopping", "seed", "noise rate", *LOSSES], table)


if __name__ == "__main__":
    main()
