"""Read publishers' crosswalk files, and compare with the links that they are known to hold.

The argument is a folder with `crosswalks/expected.json` and the files that it describes.
"""

import json
import sys
from pathlib import Path

import c2c_fast as c2c

# The one option that a file needs beyond its columns.
OPTIONS = {
    "census_occ2002_occ2010.xls": {"blank": "none"},
    "census_occ2010_occ2018_rates.xlsx": {"blank": "fill"},
    "insee_naf1_naf2.xls": {"strip": "p"},
    "pl_kzis2010_kzis2014.xls": {"blank": "none"},
    "cms_icd9_icd10_gem_2013.txt": {"missing_codes": "NoDx"},
}


def main(folder):
    wrong = []
    for name, facts in json.loads((folder / "expected.json").read_text())["files"].items():
        old, new = (facts[f"{side}_column"] or facts[f"{side}_index"] for side in ("old", "new"))
        options = OPTIONS.get(name, {})
        crosswalk = c2c.Crosswalk.read(folder / name, old, new, facts["weight_column"], **options)
        links = crosswalk.pairs.select("old", "new").drop_nulls()
        n_split = (crosswalk.groups()["k"] > 1).sum()
        found = links.height, links["old"].n_unique(), links["new"].n_unique(), n_split
        expected = tuple(facts[key] for key in ("n_pairs", "n_old", "n_new", "n_old_split"))
        is_right = found == expected and set(map(tuple, facts["sample_pairs"])) <= set(links.rows())
        print(f"{'ok   ' if is_right else 'WRONG'} {name}: {crosswalk} {options or ''}")
        wrong += [] if is_right else [name]
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "crosswalks")
