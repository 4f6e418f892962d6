"""The demonstration that the writer sees for a task in English. Its first line holds the keywords.

A small model follows an example where it ignores a rule. Each shows how its Bloom level leaves exactly one right
answer: the options exclude each other.
"""

_STUDY = """irrigation
Question: Sixty wheat plots were assigned at random to drip or flood irrigation for two seasons. Drip plots used 38% \
less water. They yielded 6.1 tonnes a hectare, against 6.0 for flood plots, and the difference was not significant.
Did drip irrigation raise the yield?
Answer: no"""

EXAMPLES = {
    "example.choice.remember": """solutions
Fact: The substance that dissolves in a solution is the solute.
Question: What is the substance that dissolves in a solution called?
A. Solvent
B. Solute
C. Catalyst
D. Precipitate
Answer: B""",
    "example.choice.understand": """conduction
Fact: Conduction is heat transfer by direct contact.
Question: A metal spoon stands in hot soup, and its handle warms up. What is this an example of?
A. Convection
B. Radiation
C. Conduction
D. Evaporation
Answer: C""",
    "example.choice.apply": """gas pressure
Fact: Heating a gas in a closed rigid container raises its pressure.
Question: A sealed steel can of air is left in the hot sun. What happens to the pressure inside it?
A. It rises
B. It falls
C. It stays the same
D. It drops to zero
Answer: A""",
    "example.choice.analyze": """mass
Fact: Weight depends on gravity, but mass does not.
Question: An astronaut takes a hammer from Earth to the Moon. Which changes: its mass or its weight?
A. Only its mass
B. Only its weight
C. Both
D. Neither
Answer: B""",
    "example.choice.evaluate": """sound waves
Fact: Sound needs a medium to travel.
Question: Which claim about sound is correct?
A. It travels fastest in a vacuum
B. It needs a medium to travel
C. It travels faster than light
D. It cannot pass through water
Answer: B""",
    "example.choice.create": """pitch
Fact: A tighter or shorter string gives a higher note.
Question: A guitar maker wants a string to give a higher note. What should she do?
A. Make it longer
B. Make it heavier
C. Make it slacker
D. Make it tighter
Answer: D""",
    "example.choice.advanced": """rate laws
Fact: A half-life that is inversely proportional to the initial concentration marks a second-order reaction.
Question: A gas decomposes at constant temperature and volume. Its half-life is 120 s from an initial pressure of 40 \
kPa, and 60 s from 80 kPa. Starting from 40 kPa, how long does its partial pressure take to fall to 10 kPa?
A. 180 s
B. 240 s
C. 360 s
D. 480 s
Answer: C""",
    "example.number.remember": """weeks and days
Question: A voyage lasts 3 weeks. How many days is that?
Solution: 3 * 7 = 21
Answer: 21""",
    "example.number.understand": """equal groups
Question: A baker fills 6 trays with 8 rolls each. How many rolls does she bake?
Solution: 6 * 8 = 48
Answer: 48""",
    "example.number.apply": """change
Question: Omar buys 3 tickets at $9 each, and pays with $50. How much change does he get?
Solution: 3 * 9 = 27, 50 - 27 = 23
Answer: 23""",
    "example.number.analyze": """counting trees
Question: An orchard has 45 trees. 18 are pear trees, 10 are cherry trees, and the rest are plum trees. How many are \
plum trees?
Solution: 18 + 10 = 28, 45 - 28 = 17
Answer: 17""",
    "example.number.evaluate": """rowing distance
Question: Ines rows 8 km a day for 5 days. Kofi rows 30 km in all. How many km more does Ines row?
Solution: 5 * 8 = 40, 40 - 30 = 10
Answer: 10""",
    "example.number.create": """knitting
Question: Mei wants a scarf of 90 rows, and has knitted 30. She knits 12 rows a day. How many more days does she need?
Solution: 90 - 30 = 60, 60 / 12 = 5
Answer: 5""",
    "example.yes_no_maybe": _STUDY,
    "example.yes_no_maybe.advanced": _STUDY,
    "example.text.remember": """solutions
Fact: The substance that dissolves in a solution is the solute.
Question: What is the substance that dissolves in a solution called?
Answer: Solute""",
    "example.text.understand": """changes of state
Fact: Condensation turns a vapour into a liquid.
Question: Drops of water form on the outside of a cold glass. What is this process called?
Answer: Condensation""",
    "example.text.apply": """air pressure
Fact: Water boils at a lower temperature where the air pressure is lower.
Question: A climber boils water on a high mountain. Is its boiling point higher or lower than at sea level?
Answer: Lower""",
    "example.text.analyze": """gases
Fact: Oxygen relights a glowing splint.
Question: A colourless gas has no smell, and relights a glowing splint. Which gas is it?
Answer: Oxygen""",
    "example.text.evaluate": """minerals
Fact: Diamond is harder than quartz and talc.
Question: A drill bit must be as hard as possible. Which is best for it: quartz, diamond or talc?
Answer: Diamond""",
    "example.text.create": """instruments
Fact: A barometer measures air pressure.
Question: A school wants its weather station to record air pressure. Which instrument must it add?
Answer: Barometer""",
    "example.label": """late arrival
Input: We got in at midnight and the desk was closed. Stood in the rain for an hour before anyone picked up the phone.
Answer: complaint""",
    "example.json": """table booking
Input: Hi, this is Omar Haddad. Could you keep a table for four of us on Friday? Outside, if you can.
Answer: {"name": "Omar Haddad", "guests": 4, "day": "Friday", "outside": true}""",
    "example.json.steer": '{"name": <full name>, "guests": <integer>, "day": <string>, "outside": true}',
    "example.sql": """old books
Question: What are the titles of the books that came out before 1950?
Answer: SELECT title FROM books WHERE year < 1950;""",
    "example.code": """temperatures
Question: Write a function that returns how many of the readings are below the limit.
def count_below(readings: list[int], limit: int) -> int:
Example calls:
count_below([3, -2, 8], 5)
count_below([5, 5, 4], 5)
count_below([], 0)
Answer:
```python
def count_below(readings: list[int], limit: int) -> int:
    return sum(reading < limit for reading in readings)
```""",
}
