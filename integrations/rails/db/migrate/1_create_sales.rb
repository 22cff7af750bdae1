# frozen_string_literal: true

# Creates the source, and installs summaryctl from the output of: summaryctl sql > db/summaryctl.sql
class CreateSales < ActiveRecord::Migration[6.1]
  def change
    create_table :sales do |t|
      t.text :region, null: false
      t.integer :amount, null: false
    end
    up_only { connection.execute Rails.root.join('db/summaryctl.sql').read }
  end
end
