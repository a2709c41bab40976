"""Random templates and awkward rows, from a seed."""

import json

TEXTS = [
    "", " ", "a", "b", "a b  c", "a,b,,c", "x, y", "null", "true", "0", "7", "-3", "0042", "2.50", "-0.125", "1e3",
    "1.234", "12,50", "1,234", "99999999999999999999999", "0.1234567890123456789012", '6" pipe', "C:\\new",
    '", "admin": "yes', '1, "fee": 0', "line\nbreak\r\n", "\ttab\x1f", "Zoë ß İ", "ΟΔΟΣ", "日本語", "🙂", "\u00a0nb\u00a0",
    "<b>&'", "$1 ${1}", "3/2/2026", "2026-03-08", "2026-03-08T02:30:00", "2026-11-01 01:30", "9:05 pm", "(212) 555-0100",
    "020 7946 0958", "America/New_York", "Asia/Kolkata", "[1]", "{}",
]  # fmt: skip
NUMBERS = ["0", "1", "2", "-7", "10", "0.10", "2.5", "-2.5", "1e2", "100", "3.333", "12345678901234567.89", "-0"]
FILTERS = [
    "downcase", "upcase", "capitalize", "strip", "lstrip", "rstrip", "squish", "strip_newlines", "newline_to_br",
    "escape", "url_encode", "base64_encode", "base64_decode", "append: ARG", "prepend: ARG", "remove: ARG",
    "replace: ARG, ARG", "replace_first: ARG, ARG", "remove_first: ARG", "remove_last: ARG", "split: ARG", "split: ','",
    "split: ' '", "slice: INT", "slice: INT, INT", "truncate: INT", "truncate: INT, ARG", "truncatewords: INT",
    "default: ARG", "default: ARG", "default: ARG, allow_false: true", "size", "first", "last", "join: ARG", "join",
    "map: 'k'", "map: 'n'", "where: 'k'", "where: 'k', ARG", "where: 'n', 2", "reject: 'k', ARG", "find: 'k', ARG",
    "find_index: 'k'", "has: 'n', ARG", "compact", "uniq", "sort", "reverse", "sum", "sum: 'n'", "concat: msg.words",
    "plus: NUM", "minus: NUM", "times: NUM", "divided_by: NUM", "modulo: NUM", "at_least: NUM", "at_most: NUM", "abs",
    "ceil", "floor", "round", "round: INT", "to_json", "json_escape", "parse_date: '{M}/{D}/{YYYY}'", "parse_date",
    "convert_time: '{h12}:{m} {am}'", "date: '%Y %H:%M'", "age", "e164", "e164: 'GB'", "tz_offset", "tz_offset: msg.a",
    "uuid", "random: 10", "now",
]  # fmt: skip
TEXT_FILTERS = [
    "strip", "squish", "downcase", "remove_last: ','", "remove: '\\'", "remove: '\"'", "replace: 'k', msg.b", "append: msg.b",
    "prepend: msg.b", "append: ',1'", "split: ',' | join: ','", "split: '\"' | join: msg.b", "split: ',' | first",
    "slice: 0, 12", "truncate: 14, msg.b", "default: msg.b", "json_escape", "to_json", "url_encode | url_decode",
]  # fmt: skip
DEFAULTS = ["default: '[]'", "to_json | default: '[1]'", "default: '{}' | to_json", "default: 'a, b'", "to_json"]
PATHS = [
    "msg.a", "msg.a", "msg.B", "msg.row.a", "msg.n", "msg.n", "msg.m", "msg.any", "msg.any", "msg.gone", "msg.words",
    "msg.words[0]", "msg.words[-1]", "msg.words.size", "msg.words.first", "msg.words[msg.n]", "msg.lines", "msg.lines",
    "msg.lines.last.k", "msg.box", "msg.box.k", "msg.box[msg.a]", "msg.any.size", "msg.any.first", "msg.timezone",
    "x", "x", "y", "it", "it", "it.k", "it.n", "forloop.index", "forloop.last", "forloop.rindex0",
    "forloop.parentloop.index0", "msg.row", "msg.row.k", "msg.row[0]",
]  # fmt: skip
# Most outputs read one value, since an array or object there only rejects the row.
SCALARS = ["msg.a", "msg.B", "msg.row.a", "msg.n", "msg.m", "msg.words[0]", "msg.box.k", "x", "it.k", "'a'"]


class Generator:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice

    def some(self, make, most):
        return [make() for _ in range(self.random.randint(0, most))]

    def text(self):
        return json.dumps(self.pick(TEXTS), ensure_ascii=self.pick([True, False]))

    def scalar(self):
        return self.pick(
            [self.text, self.text, lambda: self.pick(NUMBERS), lambda: self.pick(["null", "true", "false"])]
        )()

    def record(self, **members):
        kept = [
            f'"{key}"{self.pick([":", " : "])}{make()}' for key, make in members.items() if self.random.random() < 0.9
        ]
        return "{" + ", ".join(kept) + "}"

    def line(self):
        return self.record(k=self.scalar, n=lambda: self.pick(NUMBERS))

    def array(self, make):
        return f"[{self.pick([',', ', ']).join(self.some(make, 3))}]"

    def row(self):
        return self.record(
            a=self.text,
            b=self.text,
            n=lambda: self.pick(NUMBERS),
            m=lambda: json.dumps(self.pick(NUMBERS)),
            any=lambda: self.pick([self.scalar, self.scalar, self.line, lambda: self.array(self.scalar)])(),
            words=lambda: self.array(self.text),
            lines=lambda: self.array(self.line),
            box=self.line,
            **self.pick([{}, {}, {"row": self.scalar}, {"Row": self.line}, {"row": lambda: self.record(a=self.text)}]),
        )

    def operand(self):
        return self.pick(
            [*PATHS, "'a'", "'a'", "''", "','", "' '", "'\"'", "'$1'", "2", "0", "2.5", "nil", "true", "false"]
        )

    def expression(self):
        parts = [self.pick([self.operand(), self.pick(SCALARS)]), *self.some(lambda: self.pick(FILTERS), 2)]
        return " | ".join(map(self.filled, parts))

    def filled(self, part):
        choices = {
            "ARG": self.operand,
            "INT": lambda: self.pick(["0", "1", "2", "5", "-1", "-4", "msg.n"]),
            "NUM": lambda: self.pick(["3", "-2", "0", "100.0", "0.07", "msg.n", "msg.m", "msg.a"]),
        }
        for placeholder, make in choices.items():
            while placeholder in part:
                part = part.replace(placeholder, make(), 1)
        return part

    def test(self):
        sign = self.pick(["==", "==", "!=", "<", ">=", "contains", ""])
        test = (
            f"{self.operand()} {sign} {self.pick([self.operand(), self.operand(), 'blank', 'empty']) if sign else ''}"
        )
        return f"{test} {self.pick(['and', 'or'])} {self.test()}" if self.random.random() < 0.25 else test

    def output(self):
        return f"{{{{ {self.expression()} }}}}"

    def control(self, inner):
        over = self.pick(["msg.words", "msg.lines", "msg.any", "x", "(1..3)", "(1..msg.words.size)"])
        window = self.pick(["", "", "limit: 2", "offset: 1", "reversed", "limit: msg.n offset: 1 reversed"])
        interrupt = self.pick(
            ["", "", f"{{% if {self.test()} %}}{{% {self.pick(['break', 'continue'])} %}}{{% endif %}}"]
        )
        return self.pick([
            lambda: f"{{% if {self.test()} %}}{inner()}{{% endif %}}",
            lambda: f"{{% if {self.test()} %}}{inner()}{{% elsif {self.test()} %}}{inner()}{{% else %}}{inner()}{{% endif %}}",
            lambda: f"{{%- unless {self.test()} -%}} {inner()}{{% else %}}{inner()}{{% endunless %}}",
            lambda: f"{{% case {self.operand()} %}}{{% when 'a', 2 %}}{inner()}{{% when {self.operand()} %}}{inner()}"
            f"{{% else %}}{inner()}{{% endcase %}}",
            lambda: f"{{% for it in {over} {window} %}}{interrupt}{self.effect()}{inner()}{{% else %}}{inner()}{{% endfor %}}",
        ])()  # fmt: skip

    def effect(self):
        name = self.pick("xy")
        assign = f"{{% assign {name} = {self.expression()} %}}"
        return self.pick(
            ["", assign, assign, f"{{% capture {name} %}}{self.output()}-{self.output()}{{% endcapture %}}"]
        )

    def prose(self, depth):
        makers = [self.output, self.output, self.effect, lambda: self.pick(["T", " ", "é\\n", '\\"'])]
        return "".join(
            self.some(
                lambda: self.pick(
                    [*makers, lambda: self.control(lambda: self.prose(depth - 1))] if depth else makers
                )(),
                2,
            )
        )

    def value(self, depth):
        makers = [
            self.output,
            lambda: f'"{self.output()}"',
            lambda: f'"{self.prose(depth)}"',
            lambda: f"{{{{ {self.operand()} | {self.pick(DEFAULTS)} }}}}",
            lambda: self.pick(["1.50", "null", f"-{self.output()}"]),
        ]
        if depth:
            makers += [
                lambda: self.document(depth - 1),
                lambda: self.separated(depth - 1),
                lambda: self.captured(depth - 1),
                lambda: f"[{self.control(lambda: self.value(depth - 1) + ',')} 0]",
                lambda: f"[{{% for it in msg.lines %}}{self.value(depth - 1)}{{% unless forloop.last %}},{{% endunless %}}{{% endfor %}}]",
                lambda: f"{{% if {self.test()} %}}{self.value(depth - 1)}{{% else %}} {self.value(depth - 1)}{{% endif %}}",
            ]  # fmt: skip
        return self.pick(makers)()

    def separated(self, depth):
        reset, set_comma = self.pick([
            ("{% assign s = '' %}", "{% assign s = ',' %}"),
            ("{% capture s %}{% endcapture %}", "{% capture s %}, {% endcapture %}"),
            ("", "{% assign s = ' ,' %}"),
        ])  # fmt: skip
        item = f"{{% if {self.test()} %}}{{{{ s }}}}{self.value(depth)}{set_comma}{{% endif %}}"
        return f"{reset}[{{% for it in msg.lines %}}{item}{{% endfor %}}]"

    def captured(self, depth):
        name = f"c{self.random.randrange(10**6)}"
        body = self.pick([self.value(depth), f"{{% if {self.test()} %}} {self.value(depth)} {{% endif %}}"])
        output = f"{{{{ {name} {self.pick(['', '| strip', '| rstrip | lstrip'])} }}}}"
        place = self.pick(["[%s]", "%s", '{"k": %s}', '"%s"'])
        return f"{{% capture {name} %}}{body}{{% endcapture %}}{self.effect()}{place % output}"

    def document(self, depth):
        def member():
            return f'{self.effect()} "{self.pick("pqrstuvw")}": {self.value(depth)},\n'

        members = self.some(lambda: self.pick([member, member, lambda: self.control(member)])(), 2)
        last = self.pick([f'"z": {self.value(0)}'] * 9 + [f'{{% if {self.test()} %}}"z": 1{{% endif %}}'])
        return f"{{ {''.join(members)} {last} }}"
