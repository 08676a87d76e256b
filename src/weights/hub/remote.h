#pragma once

// One repo on the hub: its three endpoints, what their refusals mean, and when to try again.

#include <functional>
#include <string>

#include "weights/hub/blob.h"
#include "weights/hub/http.h"
#include "weights/hub/hub.h"
#include "weights/hub/listing.h"

namespace puna::hub {

inline void notify(const Events& events, std::string_view text) {
  if (events.notice) events.notice(text);
}

class Remote {
 public:
  Remote(std::string repo, Events events);

  std::string newest_commit();
  Listing files(const std::string& commit);

  // Refuses a file whose checksum could not name a blob.
  void check_checksum(const std::string& name, const RemoteFile& file) const;

  // Resumes the download of `file` into `partial`, and verifies its checksum.
  void download(const std::string& commit, const std::string& name, const RemoteFile& file,
                PartialFile& partial);

 private:
  Response get_text(const std::string& url, std::string& text);
  void get_rest(const std::string& url, const std::string& name, uint64_t size,
                PartialFile& partial);
  // Retries on a TransientError. The count of retries starts again whenever `partial` has grown.
  void with_retries(const std::function<void()>& attempt, const PartialFile* partial = nullptr);
  void check_status(const Response& response) const;
  [[noreturn]] void fail_gated() const;

  std::string repo_;
  Events events_;
  Http http_;
};

}  // namespace puna::hub
