#include "core/gateway/accounts.h"

namespace sparkd::core {

void Durations::add(double seconds) {
  ++counts.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin());
  sum += seconds;
}

void book(Accounts& accounts, const Receipt& receipt) {
  Account& account = accounts[{receipt.model, receipt.key}];
  ++account.requests[receipt.status];
  if (!receipt.error.empty()) ++account.errors[receipt.error];
  account.prompt_tokens += receipt.prompt_tokens;
  account.generated_tokens += receipt.generated_tokens;
  account.resent += receipt.resent ? 1 : 0;
  account.ran_out_while_reasoning += receipt.ran_out_while_reasoning ? 1 : 0;
  if (receipt.queue_seconds) account.queue.add(*receipt.queue_seconds);
  if (receipt.first_token_seconds) account.first_token.add(*receipt.first_token_seconds);
}

void close_accounts(Accounts& accounts, const Routes& routes) {
  Strings keys{kNoKey, kChatKey};
  for (const auto& [hash, name] : routes.keys) keys.push_back(name);
  std::erase_if(accounts, [&](const auto& it) {
    const auto& [model, key] = it.first;
    return !has(keys, key) || (!model.empty() && !routes.models.contains(model));
  });
}

}  // namespace sparkd::core
