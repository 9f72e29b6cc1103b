"""Real businesses with the made-up revenue of Marmarelis et al. (2024), appendix B.2.

    python recipes/yelp_irs/shops.py [--yelp FILE --irs FILE]

It writes shops.csv beside this file. With no Yelp file the businesses are New York's food stores,
from the catalog. Their licence codes stand in for categories, and their reviews are made up.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import geonudge as gn
from geonudge.data.catalog import fetch, read_catalog
from geonudge.data.publishers import read_yelp
from geonudge.data.rows import open_rows
from geonudge.data.tags import encode_tags, fit_tags

HERE = Path(__file__).resolve().parent
PLACE = ["longitude", "latitude"]
KINDS = [f"kind_{number}" for number in range(1, 6)]
MEAN_NOISE = 10


class Shops:
    """`frame` holds the businesses whose ZIP code has IRS figures, and `study` the study's keys."""

    def __init__(self, yelp=None, irs=None, gazetteer=None):
        self.study = yaml.safe_load((HERE / "study.yaml").read_text())
        self.study["catalog"] = str(HERE / self.study["catalog"])
        for layer in self.study["surroundings"].values():
            if irs or yelp:
                layer["table"] = (
                    {"path": irs, "reader": "irs_soi"} if irs else {"source": "irs_2020"}
                )
            if gazetteer:
                del layer["source"]
                layer |= {"path": gazetteer, "reader": "gazetteer", "key": "zip"}
        frame = read_yelp(yelp).frame if yelp else self._food_stores()
        frame = frame.dropna(subset=["categories", *PLACE]).reset_index(drop=True)
        kinds = encode_tags(frame["categories"], fit_tags(frame["categories"], len(KINDS)))
        frame[KINDS] = kinds / kinds.std(axis=0)
        frame = frame[PLACE + self.study["covariates"]]
        self._places = open_rows(gn.Study(**self.study | {"table": frame, "outcome": {}})).places
        self.frame = frame[~np.isnan(self.people(frame[PLACE].to_numpy())).any(axis=1)]

    def people(self, lonlat):
        """(n, 2) the people in the top two brackets; NaN at sea and where the IRS file ends."""
        return self._places.describe(lonlat)

    def revenue(self, frame, lonlat, noise=MEAN_NOISE):
        """What the businesses in `frame` earn at `lonlat`: 0 where nobody is known to live."""
        rich, well_off = np.nan_to_num(self.people(lonlat)).T
        reviews, stars, is_open = frame[["review_count", "stars", "is_open"]].to_numpy(float).T
        # The paper's UMAP coordinates stay far from 0, and principal components do not.
        length = np.hypot(1, np.linalg.norm(frame[KINDS], axis=1))
        return (10 * rich + is_open * well_off) * (np.sqrt(reviews) + noise) * stars / length

    def draw(self, rng):
        """The businesses with a noisy revenue."""
        noise = rng.exponential(MEAN_NOISE, len(self.frame))
        return self.frame.assign(revenue=self.revenue(self.frame, self.frame[PLACE].values, noise))

    def _food_stores(self):
        catalog = Path(self.study["catalog"])
        path = fetch(read_catalog(catalog)["ny_food_stores"], catalog.parent)
        stores, rng = pd.read_csv(path), np.random.default_rng(0)
        return pd.DataFrame(
            {
                "longitude": stores["latitude"],  # the file has them swapped
                "latitude": stores["longitude"],
                "categories": stores["Establishment Type"].str.strip().str.join(","),
                "review_count": 5 + np.rint(rng.lognormal(2.3, 1.4, len(stores))),
                "stars": 1 + rng.binomial(8, 0.65, len(stores)) / 2,
                "is_open": rng.binomial(1, 0.8, len(stores)),
            }
        )


def arguments(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--yelp", help="your yelp_academic_dataset_business.json")
    parser.add_argument("--irs", help="an IRS ZIP code file; with --yelp, the catalog's irs_2020")
    parser.add_argument("--gazetteer", help="a Census ZCTA gazetteer; by default the catalog's")
    return parser


if __name__ == "__main__":
    shops = Shops(**vars(arguments(__doc__).parse_args())).draw(np.random.default_rng(0))
    shops.to_csv(HERE / "shops.csv", index=False)
    print(f"Wrote {len(shops):,} businesses, with a made-up revenue, to {HERE / 'shops.csv'}")
