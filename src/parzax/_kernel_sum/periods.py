"""Where to cut a periodic axis, so that it can be treated as an interval."""

from parzax._kernel_sum.domain import Domain
from parzax._utils.arrays import get_namespace, stop_gradient
from parzax._utils.types import AnyArray


def shift_periods(domain: Domain, x: AnyArray) -> Domain:
    """Start each period in the widest interval without `(d, n)` samples, to split no cluster."""
    xp = get_namespace(x, *domain)
    ascending = xp.sort(stop_gradient(x), axis=1)
    spacings = xp.diff(ascending, prepend=ascending[:, -1:] - stop_gradient(domain.span))
    start = xp.take_along_axis(ascending - spacings / 2, spacings.argmax(1)[:, None], 1)
    return Domain(
        xp.where(domain.periodic, start, domain.low),
        xp.where(domain.periodic, start + domain.span, domain.high),
        domain.periodic,
    )
