"""The tunnel to C starts when the one to B has had the link to itself."""

from lab.trial import Case, Figures, Trial, jain_index


def case(goal: str) -> Case[Trial]:
    def run(trial: Trial) -> Figures:
        trial.a.variables |= {"RATE_B": goal, "RATE_C": goal}
        trial.start("b")
        trial.watch(2)
        trial.start("c")
        trial.watch(3)
        paths = trial.watch(trial.seconds(8))
        return {
            "Jain index": jain_index(paths["b"].delivered, paths["c"].delivered),
            "WAN loss, %": paths["b"].loss,
        }

    return Case(run)


# With a goal above the link's rate, the newcomer never sees the queue empty by itself.
CASES = {"goal 8.16 Mbit/s": case("8160kbps"), "goal 20 Mbit/s": case("20Mbps")}
