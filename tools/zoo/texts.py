"""What the checks of half precision read and hear."""

UNSEEN = [
    "cat",
    "Thanks!",
    "Where is the nearest station?",
    "A man is eating noodles in the rain.",
    "Error 404: the page could not be found.",
    "Preheat the oven to 180 degrees, and grease two tins.",
    "The central bank left its rate unchanged for a third month.",
    "She tuned the cello, closed her eyes, and began the slow movement.",
    "Mitochondria turn the energy of food into a form that cells can use.",
    "I ordered the blue one but received green, and nobody answers my emails.",
    "The tenant shall return the premises in the condition in which they were received.",
    "Two goals in the last five minutes turned a dull defeat into the match of the season, and the crowd stayed.",
]

PASSAGE = """\
The lighthouse on the northern cape was built in 1874, after three ships had been lost on the rocks in a single \
winter. Its first keeper was a retired carpenter who had never lived by the sea. He kept a diary for thirty-one \
years, and most of what we know about the island in those days comes from it. The entries are short. He wrote down \
the wind, the ships that passed, how much oil he had burned, and now and then what his daughters had said at dinner.

Supplies came by boat on the first Monday of each month, if the weather allowed. In the winter of 1881 it did not \
allow for eleven weeks, and the family lived on potatoes, salted fish and the eggs of sea birds. "We are all well," \
he wrote in February, "but nobody wishes to see another potato." When the boat finally arrived, it brought flour, \
coffee, a bundle of newspapers and a letter which informed him that his salary had been reduced.

The lamp itself was a remarkable piece of engineering. A lens made of more than six hundred prisms floated in a bath \
of mercury, so that a child could turn it with one finger although it weighed nearly four tons. A clockwork motor, \
driven by a weight that sank slowly down the middle of the tower, had to be wound every two hours. The beam could be \
seen from a distance of twenty miles. Sailors told one lighthouse from another by counting the seconds between the \
flashes.

Electricity reached the cape in 1952, and the last keeper left in 1989. Today a computer switches the light on at \
dusk, and sends a message to the mainland if a bulb fails. Most captains rely on satellites and hardly look at it. \
Even so, the government has decided to keep it running, because signals can be jammed and batteries can run out.

Scientists have found another use for the place. Since the keepers measured the temperature of the water every \
morning in exactly the same way, their notebooks form one of the longest records of its kind in the world. It shows \
that the sea has warmed by about one and a half degrees, and that spring now begins two weeks earlier than it once \
did. Cod have become rare, while mackerel, which the first keeper never mentions, are caught in great numbers.

Visitors are welcome from May to September. The ferry takes forty minutes, tickets can be bought at the harbour, and \
there is a small cafe in the old oil store. Bring a warm coat, whatever the forecast says, and do not feed the \
gulls."""

CALIBRATION = "Translate English to German: The ferry leaves at dawn."
PROMPTS = [
    *UNSEEN,
    *(f"Summarize: {paragraph}" for paragraph in PASSAGE.split("\n\n")[:3]),
    "Translate English to French: How old are you?",
    "What is the boiling point of water?",
    "Answer yes or no. Can a dog drive a car?",
    "Is this review positive or negative? The soup was cold and the waiter was rude.",
    "Q: Tom has 3 apples and buys 12 more. How many has he now? Think step by step.",
]

# Espeak's phonemes, which a Piper voice reads.
SPEECH = """ðə fˈɛɹi lˈiːvz æt dˈɔːn, wˈɛðɚ pɚmˈɪɾɪŋ.
wˈɛɹ ɪz ðə nˈɪɹɪst stˈeɪʃən?
ɐ mˈæn ɪz ˈiːɾɪŋ nˈuːdəlz ɪnðə ɹˈeɪn.
ðə sˈɛntɹəl bˈæŋk lˈɛft ɪts ɹˈeɪt ʌntʃˈeɪndʒd fɚɹɚ θˈɜːd mˈʌnθ.
ʃiː tˈuːnd ðə tʃˈɛloʊ, klˈoʊzd hɜːɹ ˈaɪz, ænd bɪɡˈæn ðə slˈoʊ mˈuːvmənt.""".splitlines()  # noqa: RUF001
