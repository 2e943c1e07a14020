#include <algorithm>
#include <cmath>
#include <functional>

#include "common/text.h"
#include "trainer/report/chart.h"
#include "trainer/report/html.h"
#include "trainer/report/quoting.h"
#include "trainer/report/sections.h"

namespace yolamp::report {
namespace {

constexpr size_t kMostEvents = 50;

using Row = const run::EpochResult&;
using Filter = bool (*)(Row);

bool always(Row /*row*/) { return true; }
bool validated(Row row) { return row.validated(); }
bool timed(Row row) { return row.images_per_second > 0; }

// Charts over the epochs of a run.
class Timeline {
 public:
  Timeline(const run::RunState& state, int epochs) : state_(state), last_epoch_(epochs - 1) {}

  Series series(std::string label, Filter filter, const std::function<double(Row)>& value) const {
    Series result{std::move(label)};
    for (int epoch = 0; epoch < state_.epochs_done(); ++epoch) {
      if (filter(state_.history[epoch])) result.points.push_back({1.0 * epoch, value(state_.history[epoch])});
    }
    return result;
  }

  std::string card(std::string_view title, Chart chart) const {
    chart.x_end = last_epoch_;
    return html::card(title, line_chart(chart));
  }

 private:
  const run::RunState& state_;
  int last_epoch_;
};

std::span<const amp::AmpEvent> latest(std::span<const amp::AmpEvent> events) {
  return events.last(std::min(kMostEvents, events.size()));
}

std::string loss_cards(const Timeline& timeline, const run::RunState& state) {
  const std::vector<tasks::LossTerm>& terms = state.policy().loss_terms;
  std::string cards;
  for (size_t term = 0; term < terms.size(); ++term) {
    cards += timeline.card(terms[term].title,
                           {.series = {timeline.series("train", always, [=](Row row) { return row.train.at(term); }),
                                       timeline.series("val", validated, [=](Row row) { return row.val.at(term); })}});
  }
  return cards;
}

std::string map_card(const Timeline& timeline, const run::RunState& state) {
  const auto score = [&](const char* label, double evaluation::Scores::*field) {
    return timeline.series(label, validated, [=](Row row) { return row.scores.*field; });
  };
  std::vector<Mark> best;
  if (state.best_epoch >= 0)
    best.push_back(
        {1.0 * state.best_epoch, fmt::format("The best epoch{}, {}", best_by_note(state), state.best_epoch)});
  Chart chart{.series = {score("mAP50", &evaluation::Scores::map50), score("mAP50-95", &evaluation::Scores::map50_95)},
              .marks = best,
              .from_zero = true};
  if (const std::string name(state.second_metric()); !name.empty()) {
    chart.series.push_back(
        timeline.series(name + " mAP50", validated, [](Row row) { return row.scores.second.map50; }));
    chart.series.push_back(
        timeline.series(name + " mAP50-95", validated, [](Row row) { return row.scores.second.map50_95; }));
  }
  return timeline.card("mAP", std::move(chart));
}

std::string loss_scale_card(const Timeline& timeline, const run::RunState& state) {
  const bool scaled = std::ranges::any_of(state.history, [](Row row) { return row.loss_scale != 1; });
  Chart chart{.series = {timeline.series(scaled ? "at each epoch's end" : "1, since only fp16 needs more", always,
                                         [](Row row) { return std::log2(row.loss_scale); })},
              .powers_of_two = true};
  for (const amp::AmpEvent& event : latest(state.events))
    chart.marks.push_back({1.0 * event.epoch, html_text(event.message), true});
  return timeline.card(state.events.empty() ? "Loss scale" : "Loss scale, with AMP events in red", std::move(chart));
}

std::string rate_and_speed_cards(const Timeline& timeline, const run::RunState& state) {
  const auto rate = [&](const char* label, int group) {
    return timeline.series(label, always, [=](Row row) { return row.learning_rates[group]; });
  };
  return timeline.card("Learning rate",
                       {.series = {rate("biases", kernels::kBiases), rate("weights", kernels::kConvWeights)},
                        .from_zero = true}) +
         loss_scale_card(timeline, state) +
         timeline.card(
             "Throughput",
             {.series = {timeline.series("training images a second", timed, &run::EpochResult::images_per_second)},
              .from_zero = true}) +
         timeline.card("Waiting for data",
                       {.series = {timeline.series("share of the training time", timed,
                                                   [](Row row) { return 100 * row.waiting_share; })},
                        .from_zero = true,
                        .y_end = 100,
                        .y_unit = "%"});
}

html::Row check_row(const amp::PrecisionCheck& check) {
  const bool measured = !check.worst_op.empty();
  return {std::string(name_of(check.precision)),
          std::string(amp::verdict_of(check)),
          html_text(check.usable ? check.reason : check.reason + ". " + check.advice),
          measured ? html_text(check.worst_op) : "–",
          measured ? fmt::format("{:.1e} / {:.1e}", check.error, check.limit) : "–",
          check.speedup > 0 ? fmt::format("{:.2f}×", check.speedup) : "–",
          check.memory > 0 ? format_bytes(check.memory) : "–"};
}

}  // namespace

std::string progress_section(const run::RunState& state, int epochs) {
  if (state.history.empty()) return html::section("Training", "No epoch has ended yet.", "");
  // If the run stopped early, the axis ends where it did.
  const Timeline timeline(state, state.out_of_patience ? state.epochs_done() : epochs);
  return html::section("Training", "",
                       map_card(timeline, state) + loss_cards(timeline, state) + rate_and_speed_cards(timeline, state));
}

std::string precision_section(const amp::AmpReport& amp) {
  if (amp.checks.empty()) return html::section("Mixed precision", "The self-check did not end.", "");
  std::vector<html::Row> rows{{"Precision", "Self-check", "Reason", "Worst op", "Error / limit", "Speed-up", "Memory"}};
  for (const amp::PrecisionCheck& check : amp.checks) rows.push_back(check_row(check));
  std::string cards =
      html::card(html_text(amp.refusal.empty() ? amp.verdict : amp.refusal), html::table(rows, 4), html::Width::whole);
  if (!amp.events.empty()) {
    rows = {{"Epoch", "Event", "What happened"}};
    for (const amp::AmpEvent& event : latest(amp.events))
      rows.push_back({std::to_string(event.epoch), html_text(event.kind), html_text(event.message)});
    const std::string more = amp.events.size() > kMostEvents
                                 ? fmt::format("The last {} of {}. amp.json has all.", kMostEvents, amp.events.size())
                                 : "";
    cards += html::card("Events during training", html::table(rows, 3) + html::note(more), html::Width::whole);
  }
  return html::section("Mixed precision", "", cards);
}

}  // namespace yolamp::report
