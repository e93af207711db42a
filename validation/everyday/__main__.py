"""Put everyday problems to fpsolve, and time each in units of T, the time of `scipy_ivp` on `well1d` at 1e-6.

python -m validation.everyday --hard
python -m validation.everyday --seed 1 --count 500
"""

import argparse

from threadpoolctl import threadpool_limits

from validation.everyday.asking import PROMPT, reply_to, summary
from validation.everyday.drawn import draw
from validation.everyday.hard import HARD

WORST = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hard", action="store_true", help="the list of hard ones, in place of random ones")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX")
    options = parser.parse_args()
    indices = options.only or range(len(HARD) if options.hard else options.count)
    replies = []
    with threadpool_limits(1):
        for index in indices:
            replies.append(reply := reply_to(HARD[index] if options.hard else draw(options.seed, index)))
            if options.hard or options.only or not reply.prompt:
                print(reply, *[reply.ask] * (not options.hard), sep="\n    ", flush=True)
    worst = sorted(replies, key=lambda reply: -reply.cost / PROMPT[reply.ask.dimension])[:WORST]
    print("", "The slowest for their dimension:", *worst, "", summary(replies), sep="\n")


main()
