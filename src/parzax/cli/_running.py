"""What surrounds a command's work: errors and progress."""

__lazy_modules__ = ["tqdm"]

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator

import click
from tqdm import tqdm


def translate_arguments(text: str) -> str:
    """Replace the Python arguments that library text names, as in `keep`, with their flags."""
    context = click.get_current_context(silent=True)
    flags = {
        option.name: " or ".join([option.opts[-1], *option.secondary_opts])
        for option in (context.command.params if context else ())
        if isinstance(option, click.Option)
    }
    return re.sub(r"`(\w+)`", lambda match: flags.get(match[1], match[0]), text)


@contextlib.contextmanager
def convert_to_cli_error(file_name: str) -> Iterator[None]:
    """Turn an error that a user can correct into one line that starts with `file_name`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"{file_name}: {error.strerror or error}") from None
    except (ValueError, MemoryError) as error:
        message = translate_arguments(" ".join(str(error).split()))
        raise click.ClickException(f"{file_name}: {message}") from None
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        os._exit(130)  # a normal exit would wait for a compilation in another thread


@contextlib.contextmanager
def show_progress() -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the fraction done. It draws a bar only on a terminal."""
    tqdm.set_lock(threading.RLock())  # its default is a semaphore, which Ctrl-C would leak
    bar_format = "Trying models {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0, bar_format=bar_format, disable=None, leave=False) as bar:
        yield lambda fraction: bar.update(fraction - bar.n)
