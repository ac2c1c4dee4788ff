// What Router::visit() calls for each port that it reaches.
#pragma once

#include <click/element.hh>

class RouterVisitor {
  public:
    virtual ~RouterVisitor() = default;

    /// The walk has come to a port of `element` over a connection from `from`, and has crossed
    /// `distance` connections in all. True lets it go on through `element`, by its flow code.
    virtual bool visit(Element* /*element*/, bool /*is_output*/, int /*port*/, Element* /*from*/,
                       int /*from_port*/, int /*distance*/) {
        return true;
    }
};
