billing:
  description: Wrong or double charges, refunds, fees, vouchers and membership payments.
  severity: high
  examples:
    - I was charged twice for one order.
    - My refund has not reached my card.
app problem:
  description: The app or website crashes, freezes, shows errors or will not let the customer sign in.
  severity: high
  examples:
    - The app crashes at checkout.
    - I cannot log in to my account.
delivery:
  description: Orders that come late, never come or are left in the wrong place, and how drivers behave.
  severity: medium
  examples:
    - My delivery was two hours late.
    - The driver left my bags at the wrong door.
food quality:
  description: Food that arrives spoiled, damaged, warm, out of date or unsafe to eat.
  severity: medium
  examples:
    - The strawberries were mouldy.
    - Half of the eggs were broken.
feature request:
  description: Ideas and wishes for something that the service does not offer yet.
  severity: low
  examples:
    - Please add a way to share a shopping list.
    - It would be nice to filter by vegan products.
praise:
  description: Thanks and compliments, with nothing to fix.
  severity: low
  examples:
    - Great service, thank you!
    - I love how easy the weekly shop has become.
