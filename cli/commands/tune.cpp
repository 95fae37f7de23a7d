#include "commands/commands.h"
#include "commands/outputs.h"
#include "commands/retuning.h"
#include "flags/settings.h"

namespace laplace::cli {

void run_tune(const Arguments& arguments, Console& console) {
  check_archive_output(arguments);
  auto posterior = load_archive(arguments, console);
  retune_and_save(posterior, arguments, console, /*always=*/true);
}

}  // namespace laplace::cli
