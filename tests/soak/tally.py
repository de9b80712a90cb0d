"""Says how much of each feature a soak has run."""


def missing(tally, features, unavailable=()):
    return [feature for feature in features if not (tally[feature] or feature in unavailable)]


def report(tally, features, unavailable=()):
    """Print the counts, and fail if a feature that is available never ran."""
    for feature in features:
        count = "not available" if feature in unavailable else f"{tally[feature]:,}"
        print(f"{count:>15}  {feature}")
    missed = missing(tally, features, unavailable)
    assert not missed, f"these never ran: {missed}"
    assert tally.keys() <= set(features), f"these are not listed: {tally.keys() - set(features)}"
