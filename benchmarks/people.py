"""Made-up people and businesses, some of them entered twice. Rows with one `truth` are one subject."""

import json

import numpy as np
import polars as pl

SYLLABLES = [start + vowel + end for start in "bcdfghjklmnprstvwz" for vowel in "aeiou" for end in ("", "l", "n", "r")]
TRADES = ["Plumbing", "Holdings", "Bakery", "Motors", "Consulting", "Logistics", "Dental", "Foods", "Studio", "Trading"]
FIELDS = ["first_name", "last_name", "business_name", "date_of_birth", "email", "phone"]


class Maker:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def words(self, count):
        parts = [pl.Series(SYLLABLES).gather(self.random.integers(len(SYLLABLES), size=count)) for _ in range(3)]
        return (parts[0] + parts[1] + parts[2]).str.to_titlecase()

    def skewed(self, choices, size):
        """Places among so many choices, of which the first are far the commonest, as names are."""
        shares = 1 / np.arange(10, choices + 10)
        return self.random.choice(choices, size, p=shares / shares.sum())

    def names(self, choices, size):
        return self.words(choices).gather(self.skewed(choices, size))

    def numbers(self, low, high, size):
        return pl.Series(self.random.integers(low, high, size))

    def chance(self, share, size):
        return pl.Series(self.random.random(size) < share)

    def homes(self, size):
        """A postcode settles the town, and a town the region."""
        postcodes = max(size // 40, 12)
        postcode = self.skewed(postcodes, size)
        street = self.numbers(1, 200, size).cast(str) + " " + self.names(3_000, size) + " Road"
        town, region = self.words(postcodes).gather(postcode // 3), self.words(20).gather(postcode // 3 % 20)
        phone = "+1 " + self.numbers(2 * 10**9, 10**10, size).cast(str)
        columns = {"street": street, "town": town, "postcode": pl.Series(10_000 + postcode).cast(str), "region": region}
        return pl.DataFrame(columns | {"phone": phone})

    def people(self, size, per_home=1):
        """Where homes hold several, one in 30 is a twin of the one before, and one in 30 a child of the same name."""
        homes = self.homes(size // per_home + 1)
        homes = homes.with_columns(last_name=self.names(20_000, homes.height))
        rows = homes.gather(np.arange(size) // per_home).with_columns(
            first_name=self.names(1_500, size),
            day=self.numbers(-12_000, 10_000, size),
            place=np.arange(size) % per_home,
            lot=self.numbers(0, 30, size),
        )
        is_twin, is_child = ((pl.col("place") == 1) & (pl.col("lot") == lot) for lot in (0, 1))
        day, first = pl.col("day"), pl.col("first_name")
        is_repeated, other_name = is_twin & (first == first.shift()), first.str.reverse().str.to_titlecase()
        rows = rows.with_columns(
            day=pl.when(is_twin).then(day.shift()).when(is_child).then(day.shift() + 9_000).otherwise(day),
            first_name=pl.when(is_child).then(first.shift()).when(is_repeated).then(other_name).otherwise(first),
        )
        email = pl.format("{}.{}{}@example.org", first, "last_name", self.numbers(1, 999, size)).str.to_lowercase()
        return rows.with_columns(date_of_birth=day.cast(pl.Date).cast(str), email=email).drop("day", "place", "lot")

    def businesses(self, size):
        """Three to a building."""
        trade = pl.Series(TRADES).gather(self.numbers(0, len(TRADES), size))
        form = pl.Series([" Ltd", " Inc.", ", LLC", ""]).gather(self.numbers(0, 4, size))
        buildings = self.homes(size // 3 + 1).gather(np.arange(size) // 3)
        return buildings.with_columns(
            self.homes(size)["phone"], business_name=self.names(20_000, size) + " " + trade + form
        )

    def with_duplicates(self, rows, share):
        """Adds a second row for some: a tenth have moved, and any value may be blank or have lost a letter."""
        rows = rows.with_row_index("truth")
        again = rows.filter(self.chance(share, rows.height))
        size, has_moved = again.height, self.chance(0.1, again.height)
        again = again.with_columns(new.zip_with(has_moved, again[new.name]) for new in self.homes(size))
        for name in again.columns:
            if name in ("first_name", "last_name", "business_name", "street", "town"):
                slipped = again[name].str.head(3) + again[name].str.slice(4)
                again = again.with_columns(slipped.zip_with(self.chance(0.12, size), again[name]))
            if name not in ("truth", "last_name", "business_name"):
                again = again.with_columns(pl.when(self.chance(0.92, size)).then(name))
        return pl.concat([rows, again]).sample(fraction=1, shuffle=True, seed=1).with_row_index("id", 1)


def mapping(columns):
    """A mapping that makes an entity of each row. The columns that are no entity's field go into its address."""
    address = {name: f"{{{{ msg.{name} }}}}" for name in columns if name not in ("id", "truth")}
    fields = {name: address.pop(name) for name in FIELDS if name in address}
    if address:
        fields["address"] = address
    fields["legal_entity_type"] = "business" if "business_name" in fields else "individual"
    fields["identifications"] = [{"uri": "u", "id_type": "row", "id_number": "{{ msg.id }}"}]
    config = {"type": "fields", "fields": fields}
    return json.dumps({"resource_type": "legal_entity", "if_invalid": "blank", "template_config": config})
