import pytest
from support import compose_settings

from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.modules.date_effects import DateEffectsModule
from tickercast.modules.stopping import StoppingRule, count_stale_epochs
from tickercast.pipeline.lightning_parts import build_lightning_modules

LOSSES = (1, 0.99, 0.98, 0.97, 0.975, 0.96)


@pytest.mark.parametrize(("min_improvement", "expected"), [(0, 1), (0.015, 2), (0.05, 4)])
def test_small_gains_count_against_patience_only_together(min_improvement, expected):
    assert count_stale_epochs(LOSSES[:5], min_improvement) == expected


@pytest.mark.parametrize(
    ("rule", "expected_epoch"),
    [(StoppingRule(2), None), (StoppingRule(1, 0.009), 5), (StoppingRule(2, 0.05), 3)],
)
def test_the_epoch_at_which_training_stops(rule, expected_epoch):
    epochs = (count for count in range(len(LOSSES) + 1) if rule.should_stop(LOSSES[:count]))
    assert next(epochs, None) == expected_epoch


@pytest.mark.parametrize(
    ("override", "row_count", "expected_epoch"),
    [
        ("model=gru", 2_000_000, 2),
        ("model=gru", 1_300_000, 5),  # it outlasts a stall of one epoch
        ("model=gru", 100_000, 5),
        ("model.patience=4", 2_000_000, 5),
        ("model.averaging=false", 2_000_000, 5),
        ("scheduler=plateau", 2_000_000, 5),
    ],
)
def test_large_data_stops_sooner_at_a_stall(override, row_count, expected_epoch):
    settings = compose_settings("data=synthetic", "data.window=20", override)
    small, _ = build_lightning_modules(settings, generate_synthetic_panel(32, 200))
    module = DateEffectsModule(
        small.predictor,
        small.options,
        scheduler=small.scheduler_config,
        date_count=200,
        train_row_count=row_count,
    )
    losses = (1, 0.99995, 0.9997, 0.9995, 0.9993, 0.9991)
    epochs = (
        count
        for count in range(len(losses) + 1)
        if any(rule.should_stop(losses[:count]) for rule in module.stopping_rules)
    )
    assert next(epochs) == expected_epoch
