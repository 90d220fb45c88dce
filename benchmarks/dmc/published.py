"""The figures of Agarwal et al. (2021). None of them was measured here."""

TASKS = ("ball-in-cup-catch", "cartpole-swingup", "cheetah-run", "finger-spin", "reacher-easy", "walker-walk")

# The mean return on DAVIS's validation videos at 500K steps, over 5 seeds.
RETURNS = {
    "drq": (747, 582, 220, 646, 931, 549),
    "drq-pse": (821, 749, 308, 779, 955, 789),
    "drq-pretrained": (748, 689, 219, 764, 943, 709),
    "drq-pse-pretrained": (805, 753, 282, 803, 962, 829),
}


def get_return(method: str, task: str) -> int | None:
    """Return the paper's figure, if it has one."""
    return dict(zip(TASKS, RETURNS.get(method, ()), strict=False)).get(task)
