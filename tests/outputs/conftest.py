from functools import cache, partial
from types import SimpleNamespace

import pytest

from geonudge.outputs.publish import publish
from tests.outputs.made_up import EXPORTS, raster_plan, table_plan

PLANS = {
    "projects": raster_plan,
    "patches": partial(raster_plan, projects=False),
    "no projects": partial(raster_plan, share=0),
    "no patches": partial(raster_plan, share=0, projects=False),
    "moves": table_plan,
    "no moves": partial(table_plan, share=0),
    "located rows": partial(table_plan, kind="table"),
    "rows": partial(table_plan, kind="table", located=False),
    "no rows": partial(table_plan, kind="table", located=False, share=0),
}


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A function from the name of a plan to its finished folder and what went into it."""

    @cache
    def make(name):
        out = tmp_path_factory.mktemp("plan") / "a [1] é"
        arrays, summary, extras = PLANS[name](out)
        publish(out, summary, exports=EXPORTS, **extras)
        return SimpleNamespace(out=out, arrays=arrays, summary=summary, extras=extras)

    return make


@pytest.fixture(params=PLANS)
def any_plan(request, published):
    return published(request.param)
