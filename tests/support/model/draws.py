"""Random lines about a small clinic.

Person n is the patient `Pn`, and may have the contact `Cn`, the member id `Mn`, a household's id and an e-mail address.
Visit n is person `n % PEOPLE`'s, and has the id `Kn` or, misspelled, `kn`. Its provider is a doctor `Dn`, who may
give the licence `Ln`.
"""

from datetime import datetime, timedelta

PEOPLE, VISITS, DAYS, DOCTORS = 14, 42, 16, 5
TANGLED = range(4)
"""People who swap visits and addresses, and whose visits may lack an id. They are never merged, split or erased."""
CONTACTS = range(9)
HOUSEHOLDS = {4: "H1", 9: "H1", 10: "H2", 11: "H2", 5: "H3", 12: "H3", 13: "H3"}


def midnight(day):
    return datetime(2026, 3, 1) + timedelta(days=day)


def visit_keys(person):
    return {f"{letter}{number:02}" for letter in "Kk" for number in range(person, VISITS, PEOPLE)}


class Draws:
    def __init__(self, random, for_providers):
        self.random, self.for_providers = random, for_providers
        self.nights = {source: list(self._nights()) for source in ("full", "timed", "changes", "parts")}

    def lines(self, source, day, erased_people):
        if source == "crm":
            return [self._contact(person) for person in self.random.choices(CONTACTS, k=8)]
        if source == "orders":
            return [self._order() for _ in range(6)]
        if source == "events" or (source == "changes" and self._chance(0.4)):
            numbers = self.random.sample(range(VISITS), 5)
            return [self._change(number, erased_people) for number in self.random.choices(numbers, k=10)]
        return self.nights[source][day]

    def _chance(self, share):
        return self.random.random() < share

    def _time(self):
        """Times are few, so that they tie with each other and with the dates of files."""
        return str(midnight(self.random.randrange(DAYS // 2)) + timedelta(hours=self.random.choice([0, 12])))

    def _nights(self):
        """A full export for each day, most of whose lines are those of the day before.

        A visit's time never goes back, and may be after its file's date. One that was left out may return unchanged.
        """
        visits = [self._visit(number, str(midnight(-1))) for number in range(VISITS)]
        absent = set(self.random.sample(range(VISITS), 12))
        for day in range(DAYS):
            for number in self.random.sample(range(VISITS), 4):
                time = str(midnight(day) + timedelta(hours=self.random.choice([-12, 0, 12, 36])))
                visits[number] = self._visit(number, max(time, visits[number]["at"]))
            absent ^= {*self.random.sample(sorted(absent), 1), *self.random.sample(range(VISITS), 2)}
            lines = [cells for number, cells in enumerate(visits) if number not in absent]
            if self._chance(0.25):
                lines = self._with_an_id_misplaced(lines)
            yield self.random.sample(lines, len(lines)) if self._chance(0.5) else lines

    def _with_an_id_misplaced(self, lines):
        keys = set().union(*map(visit_keys, TANGLED))
        chosen = self.random.choice([cells for cells in lines if cells["id"] in keys])
        return [cells | {"id": "", "ref": cells["id"], "v": "1"} if cells is chosen else cells for cells in lines]

    def _value(self, key):
        """Only a key that no fix respells gets the bad value, so that a rejected row always spares the same key."""
        return self.random.choice("11122237" + "x" * key.isupper())

    def _email(self, person, is_contact=False):
        """A tangled contact may give the next patient's address at work, which links two patients through a chain."""
        if person in TANGLED and self._chance(0.4):
            return f"work{(person + is_contact) % len(TANGLED)}@example.org"
        return f"e{person}@example.org" if self._chance(0.6) else ""

    def _visit(self, number, time, letter=None):
        choice, person = self.random.choice, number % PEOPLE
        key = f"{letter or 'kKKKK'[number % 5]}{number:02}"
        if person in TANGLED and self._chance(0.3):
            person = choice(TANGLED)
        cells = {"id": key, "ref": "", "v": self._value(key), "op": choice(["", "", "fee.updated"]), "at": time}
        about = {
            "patient": f"P{person}",
            "member": choice(["", f"M{person}", HOUSEHOLDS.get(person, "")]),
            "email": self._email(person),
            "first": choice(["", "", "", "Ana", "Bo"]),
            "last": choice(["", "Li", "Li", "Roy"]),
            "nickname": choice(["", "", "Cy", "Di"]),
        }
        is_nobodys = person in TANGLED and self._chance(0.1)
        return cells | (dict.fromkeys(about, "") if is_nobodys else about) | self._provider(number) | {"skip": ""}

    def _provider(self, number):
        """Most often the visit's usual doctor, and otherwise any or none."""
        choice = self.for_providers.choice
        doctor = choice([number % DOCTORS] * 4 + [choice(range(DOCTORS)), None])
        cells = {"doctor": f"D{doctor}", "licence": choice(["", f"L{doctor}"]), "signed": choice(["", "Ash", "Bell"])}
        return dict.fromkeys(cells, "") if doctor is None else cells

    def _change(self, number, erased_people):
        cells = self._visit(number, self._time(), self.random.choice("kKKK") if number % 5 == 0 else None)
        if number % PEOPLE not in erased_people and self._chance(0.2):
            return dict.fromkeys(cells, "") | {"id": cells["id"], "op": "deleted", "at": cells["at"]}
        return cells

    def _contact(self, person):
        last_name = self.random.choice(["", "Fox", "Gil"])
        return {"crm": f"C{person}", "email": self._email(person, is_contact=True), "last": last_name, "skip": ""}

    def _order(self):
        key = f"O{self.random.randrange(5)}"
        cells = {"id": key, "v": self._value(key), "op": "", "at": self._time(), "skip": ""}
        if self._chance(0.15):
            return cells | {"v": "", "op": "deleted", "items": []}
        return cells | {"items": [self._item() for _ in range(self.random.choice([0, 1, 2, 3, 3, 4]))]}

    def _item(self):
        key = self.random.choice("AABBCac")
        if self._chance(0.07):
            return {"id": "", "ref": key, "v": "1", "skip": ""}
        return {"id": key, "ref": "", "v": self._value(key), "skip": ""}
