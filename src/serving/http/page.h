#pragma once

#include "serving/apis/exchange.h"

namespace puna::server {

using namespace serving;

// One document, under a policy that lets only its own scripts run and reach only this server.
HttpResponse chat_page(int status);

}  // namespace puna::server
