"""magicgui controls, made from the declarations of the settings."""

from collections.abc import Callable
from typing import Any

from magicgui import widgets
from qtpy.QtWidgets import (
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QFormLayout,
    QSizePolicy,
    QWidget,
)

from napari_sputum.core.vocabulary import FEATURES
from napari_sputum.gui.widgets.basics import ignore_wheel
from napari_sputum.gui.widgets.numbers import accept_either_mark
from napari_sputum.stages.declarations import choices, details, limits
from napari_sputum.stages.settings import Settings, declared

TITLES = {
    "svm": "SVM", "ann": "ANN (perceptron)", "rgb": "RGB", "hsv": "HSV", "ycbcr": "YCbCr",
    "lab": "L*a*b*", "fuzzy_c_means": "Fuzzy c-means", "active_contour": "Otsu and active contour",
}  # fmt: skip


def title_of(option: Any) -> str:
    return TITLES.get(option, str(option).replace("_", " ").capitalize())


def control_for(key: str) -> Any:
    info = declared(key)
    if choices(info):
        control: Any = widgets.ComboBox(
            choices=[(title_of(option), option) for option in choices(info)]
        )
    elif isinstance(info.default, bool):
        control = widgets.CheckBox(text="")
    elif isinstance(info.default, tuple):
        control = widgets.Select(
            choices=[(feature.title, name) for name, feature in FEATURES.items()]
        )
        control.native.setSelectionMode(control.native.SelectionMode.MultiSelection)
        control.native.setFixedHeight(130)
    elif isinstance(info.default, int):
        low, high = limits(info)
        control = widgets.Slider(min=low, max=high)
    else:
        low, high = limits(info)
        step = 0.01 if high - low <= 30 else 0.5
        control = widgets.FloatSlider(min=low, max=high, step=step)
        if round(high, 2) != high:
            control.step = 0.001
            control.native.findChild(QAbstractSpinBox).setDecimals(3)
    control.tooltip = info.description
    return control


class Form(QWidget):
    """Controls for some settings. Each is built when its method is first chosen."""

    def __init__(self, keys: list[str], changed: Callable[[str, Any], None]) -> None:
        super().__init__()
        self.controls: dict[str, Any] = {}
        self._keys, self._changed = keys, changed
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 4, 0)
        self._rows.setVerticalSpacing(3)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def present(self, settings: Settings) -> None:
        in_use = settings.in_use()
        for key in self._keys:
            if key in in_use and key not in self.controls:
                self._build(key)
            if control := self.controls.get(key):
                self._rows.setRowVisible(control.native, key in in_use)
                value = settings.value(key)
                if _plain(control.value) != value:
                    with control.changed.blocked():
                        control.value = value

    def _build(self, key: str) -> None:
        info, control = declared(key), control_for(key)
        unit = details(info).unit
        position = sum(other in self.controls for other in self._keys[: self._keys.index(key)])
        self._rows.insertRow(
            position, f"{info.title} ({unit})" if unit else info.title, control.native
        )
        self._rows.labelForField(control.native).setToolTip(info.description)
        self.controls[key] = control
        control.changed.connect(lambda value: self._changed(key, _plain(value)))
        for part in [control.native, *control.native.findChildren(QWidget)]:
            if isinstance(part, QAbstractSlider | QAbstractSpinBox | QComboBox) and not isinstance(
                info.default, tuple
            ):
                ignore_wheel(part)
            if isinstance(part, QAbstractSpinBox):
                part.setKeyboardTracking(False)
                accept_either_mark(part)
                part.setStyleSheet(
                    "background: transparent; min-width: 44px; max-width: 44px; padding: 0"
                )
        control.native.setMinimumWidth(40)
        control.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 3)
    return tuple(name for name in FEATURES if name in value) if isinstance(value, list) else value
