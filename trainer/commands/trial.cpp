#include "trainer/commands/trial.h"

#include "trainer/amp/self_check.h"
#include "trainer/options/train_options.h"
#include "trainer/recipe.h"
#include "trainer/synthetic_batch.h"

namespace yolamp {

Trial::Trial(const OptionValues& values, Backend& backend)
    : model(starting_model(read_model_source(values.text("weights"), values.text("cfg")))),
      image_size(fit_image_size(model.graph, values.integer("imgsz", 1, kMaxImageSize))),
      layout(model.graph, backend.image_channels()),
      options{.loss = loss_settings(default_hyperparameters(model.graph.head.kind), model.graph.head, image_size),
              .runner = {.allow_tf32 = !values.flag("no_tf32")}},
      budget(backend, layout, options, image_size),
      subject{backend, layout, budget, model.weights.tensors, options, {}} {
  const int batch_size = values.integer("batch_size", 1, kMaxBatchSize);
  budget.require_fit(Mode::training, likely_precision(backend, read_amp_mode(values)), batch_size);
  batch = synthetic_batch({batch_size, image_size, image_size, 3}, model.graph.head.classes);
  subject.batch = input_of(batch);
}

}  // namespace yolamp
