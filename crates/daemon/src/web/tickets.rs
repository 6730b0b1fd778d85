//! Single-use tickets, which prevent a command from the page from being executed late or twice.
//!
//! A browser cannot cancel a request that it has sent, and may resend it by itself. So the page
//! requests a ticket immediately before each command. A frozen daemon issues none, and the command
//! is never sent.

use operant_board::Micros;

const TICKET_LIFETIME: Micros = Micros::from_secs(3);

/// The tickets that have not been redeemed. A ticket is the time at which it was issued.
#[derive(Default)]
pub(super) struct TicketRegistry(Vec<Micros>);

impl TicketRegistry {
    /// Returns a new ticket, and discards those that have expired by `now`.
    pub(super) fn issue_ticket(&mut self, now: Micros) -> Micros {
        self.0
            .retain(|&issued_at| now - issued_at < TICKET_LIFETIME);
        self.0.push(now);
        now
    }

    /// Consumes `ticket`, given in decimal, and returns whether it was unused and unexpired.
    pub(super) fn redeem_ticket(&mut self, ticket: &[u8], now: Micros) -> bool {
        let Some(index) = self
            .0
            .iter()
            .position(|issued_at| issued_at.0.to_string().as_bytes() == ticket)
        else {
            return false;
        };
        let issued_at = self.0.swap_remove(index);
        now - issued_at < TICKET_LIFETIME
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_valid_once_within_three_seconds() {
        let mut tickets = TicketRegistry::default();
        tickets.issue_ticket(Micros(10));
        tickets.issue_ticket(Micros(20));
        assert!(tickets.redeem_ticket(b"10", Micros(3_000_009)));
        assert!(!tickets.redeem_ticket(b"10", Micros(3_000_009)));
        assert!(!tickets.redeem_ticket(b"20", Micros(3_000_020)));
    }
}
