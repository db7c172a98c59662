(() => {
  const models = JSON.parse(document.getElementById("explorer-points").textContent);
  const panel = document.getElementById("explorer");
  const modelSelect = document.getElementById("explorer-model");
  const slider = document.getElementById("explorer-step");
  const [line, marker] = panel.querySelectorAll("polyline, circle");

  const formatAmount = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
  const formatPercent = (numerator, denominator) => {
    const percent = (100 * numerator) / denominator;
    if (percent > 0 && percent < 0.05) return "<0.1%";
    return percent < 100 && percent >= 99.95 ? ">99.9%" : `${percent.toFixed(1)}%`;
  };
  // Points run from the fewest cases flagged to all; the slider runs from low scores to high.
  const convertSliderIndex = (model, index) => (model.reverse ? index : model.thresholds.length - 1 - index);
  const getRocCoordinates = (model, index) => [
    (100 * model.false_positives[index]) / model.false_positives.at(-1),
    100 - (100 * model.true_positives[index]) / model.true_positives.at(-1),
  ];

  function showThreshold() {
    const model = models[modelSelect.selectedIndex];
    const index = convertSliderIndex(model, slider.valueAsNumber);
    const [tp, positives] = [model.true_positives[index], model.true_positives.at(-1)];
    const [fp, negatives] = [model.false_positives[index], model.false_positives.at(-1)];
    const labels = {
      rule: model.reverse ? "at or below" : "at or above",
      threshold: String(model.thresholds[index]),
      tn: formatAmount(negatives - fp),
      fp: formatAmount(fp),
      fn: formatAmount(positives - tp),
      tp: formatAmount(tp),
      recall: formatPercent(tp, positives),
      fpr: formatPercent(fp, negatives),
      precision: formatPercent(tp, tp + fp),
      cost: model.cost && formatAmount(model.cost[index]),
    };
    for (const cell of panel.querySelectorAll("[data-shows]")) cell.textContent = labels[cell.dataset.shows];
    slider.setAttribute("aria-valuetext", labels.threshold);
    const [x, y] = getRocCoordinates(model, index);
    marker.setAttribute("cx", x);
    marker.setAttribute("cy", y);
  }

  function showModel() {
    const model = models[modelSelect.selectedIndex];
    slider.max = model.thresholds.length - 1;
    slider.value = convertSliderIndex(model, model.start);
    line.setAttribute("points", ["0,100", ...model.thresholds.map((_, index) => getRocCoordinates(model, index))].join(" "));
    line.setAttribute("stroke", model.colour);
    marker.setAttribute("fill", model.colour);
    showThreshold();
  }

  modelSelect.addEventListener("change", showModel);
  slider.addEventListener("input", showThreshold);
  showModel();
  panel.hidden = false;
})();
